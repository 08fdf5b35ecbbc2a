import type { BuiltInRules } from './rules.ts'

export function flagList(text: string): string[] {
  return text.trim().split(/\s+/)
}

const HEAD_OR_TAIL = {
  flags: flagList('-q -v --quiet --verbose'),
  valueFlags: flagList('-n -c --lines --bytes'),
  numberFlag: '-n',
  minPaths: 1,
}

/** No flag here writes, runs a program, follows a symlink, waits for input, or reads paths from a file. */
export const TEXT_COMMANDS: readonly BuiltInRules[] = [
  { name: 'pwd', flags: flagList('-L -P'), maxPaths: 0 },
  {
    name: 'ls',
    // -F and colours are left out because they look at what a link points to.
    flags: flagList(`-1 -A -R -S -X -a -c -d -g -h -i -l -m -n -o -p -r -s -t -u -v --all --almost-all
      --directory --full-time --human-readable --recursive --reverse --size`),
    valueFlags: flagList('-I --ignore --sort --time-style'),
  },
  {
    name: 'cat',
    flags: flagList(
      '-A -E -T -b -e -n -s -t -v --number --number-nonblank --show-all --show-ends --squeeze-blank',
    ),
    minPaths: 1,
  },
  {
    name: 'grep',
    // -r skips symlinks; -R would follow them.
    flags:
      flagList(`-E -F -G -H -I -L -P -Z -a -b -c -h -i -l -n -o -q -r -s -v -w -x -z --byte-offset --color --count
      --extended-regexp --files-with-matches --files-without-match --fixed-strings --ignore-case --invert-match
      --line-number --line-regexp --no-filename --no-messages --null --only-matching --perl-regexp --quiet
      --recursive --text --with-filename --word-regexp`),
    valueFlags: flagList(`-A -B -C -e -m --after-context --before-context --binary-files --color --context
      --exclude --exclude-dir --include --max-count --regexp`),
    pathFlags: flagList('-f --file'),
    numberFlag: '-C',
    textOperands: 1,
    patternFlags: flagList('-e -f --regexp --file'),
    minPaths: 1,
    recursiveFlags: flagList('-r --recursive'),
  },
  { name: 'head', ...HEAD_OR_TAIL },
  { name: 'tail', ...HEAD_OR_TAIL },
  {
    name: 'wc',
    flags: flagList('-L -c -l -m -w --bytes --chars --lines --max-line-length --words'),
    minPaths: 1,
  },
  {
    name: 'sort',
    flags:
      flagList(`-C -M -V -b -c -d -f -g -h -i -n -r -s -u --check --dictionary-order --general-numeric-sort
      --human-numeric-sort --ignore-case --ignore-leading-blanks --numeric-sort --reverse --stable --unique
      --version-sort`),
    valueFlags: flagList('-k -t --field-separator --key'),
    // sort writes temporary files when its buffer is full. With /dev/null as their folder, it fails instead.
    always: ['-S', '512M', '-T', '/dev/null'],
    minPaths: 1,
  },
  {
    name: 'uniq',
    flags: flagList('-D -c -d -i -u --count --ignore-case --repeated --unique'),
    valueFlags: flagList('-f -s -w --check-chars --skip-chars --skip-fields'),
    minPaths: 1,
    // A second operand is a file to write.
    maxPaths: 1,
  },
  {
    name: 'diff',
    flags:
      flagList(`-B -N -Z -a -b -c -i -p -q -r -s -t -u -w -y --brief --color --ignore-all-space --ignore-blank-lines
      --ignore-case --ignore-space-change --new-file --recursive --report-identical-files --side-by-side
      --strip-trailing-cr --suppress-common-lines --text --unified`),
    valueFlags: flagList(
      '-C -I -U -W -x --color --exclude --ignore-matching-lines --label --unified --width',
    ),
    // Given a folder, diff follows the links in it, with or without -r.
    always: ['--no-dereference'],
    minPaths: 2,
    maxPaths: 2,
  },
  {
    name: 'cmp',
    flags: flagList('-b -l -s --print-bytes --quiet --silent --verbose'),
    valueFlags: flagList('-i -n --bytes --ignore-initial'),
    minPaths: 2,
    maxPaths: 2,
  },
]
