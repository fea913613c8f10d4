# shellcheck shell=bash
# Completes DeepScale's commands in bash and zsh. It reads their --help, so it suits any version of them.

_deepscale_complete() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} program=${COMP_WORDS[0]}
  local verb='' offers
  program=${program/#\~/$HOME}
  if [[ $program == *deepscale ]] && ((COMP_CWORD > 1)); then verb=${COMP_WORDS[1]}; fi

  if [[ $word == -* ]]; then
    offers='s/^ {2,10}(-[a-zA-Z], *)?(--[a-z-]+).*/\2/p'
  elif [[ $program == *deepscale && -z $verb ]]; then
    offers='/^SUBCOMMANDS/,/^$/ s/^  ([a-z0-9]+) .*/\1/p'
  elif [[ $before == -* && $before != *[^a-zA-Z-]* ]]; then # the choices of that flag, if it has any
    offers='/^ {2,10}(-[a-zA-Z], *)?'$before'[ ,]/ s/.*[: ][{]([^}]*)[}].*/\1/p'
  else
    return # the shell offers files
  fi
  offers=$("$program" ${verb:+"$verb"} --help 2>/dev/null | sed -En "$offers" | tr , ' ')
  # shellcheck disable=SC2207 # zsh has no mapfile, and no offer has a space
  COMPREPLY=($(compgen -W "$offers" -- "$word"))
}

if [[ -n ${ZSH_VERSION:-} ]]; then autoload -U +X bashcompinit && bashcompinit; fi
complete -o default -F _deepscale_complete \
  deepscale kubectl-deepscale 3dtrn sps2mfu sps2tpd ckpt-summarize topoviz topoeval topoassign
