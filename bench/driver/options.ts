import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { type Case, HEADLINE, WIDE } from '../cases.js';

export const HELP = `Usage: npm run bench -- [flags]

  --set headline|wide|all  Which cases to run. Default headline, or all with --case.
  --case <pattern>         Only cases whose name matches this regular expression.
  --contender <pattern>    Only contenders that match, from all that support the case.
  --rounds <n>             Default 5; 3 with --sweep, 1 with --profile.
  --seconds <n>            The length of a measured stretch. Default 0.7.
  --scale <n>              Warren against itself with n times the work.
  --beside <folder>        Also run the build of Warren in this checkout. Repeatable.
  --sweep                  Find the tuned peers' best prefetch, and keep it in bench/prefetch.json.
  --profile                Profile Warren's measured stretch into bench/profiles.
  --no-build               Use the last build.
  --write                  Keep the results in bench/results.json, and update docs/performance.md.

Headline: ${HEADLINE.map(({ name }) => name).join(' ')}
Wide: ${WIDE.map(({ name }) => name).join(' ')}`;

const SETS = new Map(Object.entries({ headline: HEADLINE, wide: WIDE, all: [...HEADLINE, ...WIDE] }));

export interface Options {
  cases: Case[];
  contender?: RegExp;
  rounds: number;
  seconds: number;
  scale?: number;
  /** The entry points of other builds, by the name of their folder. */
  beside: Map<string, string>;
  sweep: boolean;
  profile: boolean;
  build: boolean;
  write: boolean;
  help: boolean;
}

/** Reads the command line, or throws with what is wrong with it. */
export function readOptions(): Options {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean', default: false }] as const;
  const texts = { set: text, case: text, contender: text, rounds: text, seconds: text, scale: text };
  const { values } = parseArgs({
    options: {
      ...texts,
      beside: { ...text, multiple: true },
      sweep: flag,
      profile: flag,
      'no-build': flag,
      write: flag,
      help: flag,
    },
  });
  const { sweep, profile, write, help } = values;
  const pattern = (source?: string): RegExp | undefined => (source ? new RegExp(source.trim(), 'i') : undefined);
  const positive = (name: 'rounds' | 'seconds' | 'scale'): number | undefined => {
    if (values[name] === undefined) return undefined;
    if (Number(values[name]) > 0 && Number.isFinite(Number(values[name]))) return Number(values[name]);
    throw new Error(`--${name} needs a number above 0.`);
  };

  const set = SETS.get(values.set?.toLowerCase() ?? (values.case ? 'all' : 'headline'));
  if (!set) throw new Error('--set needs headline, wide or all.');
  const cases = set.filter(({ name }) => pattern(values.case)?.test(name) ?? true);
  if (cases.length === 0) throw new Error('No case matches. --help lists them.');
  if (write && (sweep || profile || values.scale || values.beside))
    throw new Error('--write keeps plain comparisons only. Leave out --sweep, --profile, --scale and --beside.');
  const omits = ({ contenders }: Case): boolean =>
    contenders.some((name) => pattern(values.contender)?.test(name) === false);
  if (write && cases.some(omits))
    throw new Error('--write replaces whole cases, so --contender may add contenders but not leave any out.');
  return {
    cases,
    contender: pattern(values.contender ?? (profile ? '^Warren' : undefined)),
    rounds: Math.ceil(positive('rounds') ?? (profile ? 1 : sweep ? 3 : 5)),
    seconds: positive('seconds') ?? 0.7,
    scale: positive('scale'),
    beside: new Map(values.beside?.map((folder) => [basename(resolve(folder)), entryPointIn(folder)])),
    build: !values['no-build'],
    ...{ sweep, profile, write, help },
  };
}

function entryPointIn(folder: string): string {
  const file = resolve(folder, 'dist/esm/index.js');
  if (!existsSync(file)) throw new Error(`--beside: ${file} does not exist. Run npm ci in that checkout.`);
  return pathToFileURL(file).href;
}
