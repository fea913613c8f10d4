# shellcheck shell=bash
# The operator, the agent, the Kubernetes client and the parsers under the sanitizers of the presets `address` and `thread`.

sanitized_tests=(operator_test simulation_test agent_test rpc_test kube_test kube_api_server_test)

# The parsers have no threads, so one preset is enough for them.
tests_of_preset() {
  printf '%s\n' "${sanitized_tests[@]}"
  if [[ $1 == address ]]; then echo fuzz_test; fi
}

build_sanitized() {
  local root=$1 preset=$2
  local folder=$root/build/$preset tests
  mapfile -t tests < <(tests_of_preset "$preset")
  if ! grep -qsxF "$CONDA_PREFIX" "$folder/environment"; then
    cmake --fresh --log-level=ERROR -S "$root" --preset "$preset" >/dev/null
    echo "$CONDA_PREFIX" >"$folder/environment"
  fi
  cmake --build "$folder" --parallel "$(nproc)" --target "${tests[@]}" deepscale-agent deepscale-operator
}

test_sanitized() (
  local folder=$1/build/$2 test
  # Reports go to files, so that one from a process whose exit code nobody asks for is not missed.
  rm -f "$folder"/report.*
  trap 'if cat "$folder"/report.* 2>/dev/null; then exit 1; fi' EXIT
  export {ASAN,UBSAN,TSAN}_OPTIONS="log_path=$folder/report" SIMULATION_HISTORIES=12
  for test in $(tests_of_preset "$2"); do
    # That one case only counts, and takes a minute here.
    "$folder/tests/bin/$test" --gtest_brief=1 --gtest_filter=-Recovery.CostsTheSameWritesAtAnySize
  done
  PATH=$folder/bin:$PATH pytest --quiet "$1"/tests/agent/test_*.py -k 'not empty_root'
)
