# Reads the #include lines of our sources, each of which names a file by its path from the top of the repository.

# Sets RESULT to the files of ours that FILE includes. A generated header has no folder in its name.
function(deepscale_includes root file result)
  file(STRINGS ${root}/${file} lines REGEX "^#include \".*/.*\"")
  list(TRANSFORM lines REPLACE "^#include \"([^\"]*)\".*" "\\1")
  set(${result} ${lines} PARENT_SCOPE)
endfunction()

# Sets RESULT to FILE and all that it includes, directly or not.
function(deepscale_include_closure root file result)
  set(found "")
  set(waiting ${file})
  while(waiting)
    list(POP_FRONT waiting next)
    if(NOT next IN_LIST found)
      list(APPEND found ${next})
      deepscale_includes(${root} ${next} included)
      list(APPEND waiting ${included})
    endif()
  endwhile()
  set(${result} ${found} PARENT_SCOPE)
endfunction()
