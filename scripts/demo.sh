#!/usr/bin/env bash
# Installs into .venv, shows the three tasks with the shipped models, and trains a small tagger, in a new directory under runs/.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh
PATH="$PWD/.venv/bin:$PATH"
mkdir -p runs
cd "$(mktemp -d runs/demo-XXXX)"

# Shows a command as it can be typed again, and runs it.
run_step() {
  printf '\n%s\n$ %s\n' "$1" "$2"
  eval "$2"
}

# shellcheck disable=SC2016
{
  run_step 'Tell quark jets from gluon jets:' 'abcnet evaluate quark-gluon "$(abcnet sample quark-gluon)" --out jets'
  run_step 'Remove pileup, beside PUPPI and SoftKiller:' 'abcnet evaluate pileup "$(abcnet sample pileup)" --out pileup'
  run_step 'Rebuild toy decay trees:' 'lcag evaluate phasespace "$(lcag sample phasespace)" --out trees'
  run_step 'Draw a B decay:' 'lcag draw b-decays "$(lcag sample b-decays)" --event 7 --out decay.svg'
  run_step 'Train a tagger on 1,500 jets:' 'abcnet train "$(abcnet sample quark-gluon)" --out run --epochs 3'
  run_step 'Measure it on 500 others:' 'abcnet evaluate run "$(abcnet sample quark-gluon)" --out trained'
}

printf '\nThe samples are small, and our own simulation. Open these in a browser:\n'
printf '  %s\n' "$PWD"/{jets,pileup,trees,trained}/report.html "$PWD/decay.svg"
