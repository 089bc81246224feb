import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { type Case, HEADLINE, WIDE } from '../cases.js';
import { type TransactionCase, TRANSACTIONS } from '../transaction-cases.js';

export const HELP = `Usage: npm run bench -- [flags]

  --set <name>             headline, wide, transactions or all. Default headline, or all with --case.
  --case <pattern>         Only cases whose name matches this regular expression.
  --contender <pattern>    Only contenders that match, from all that support the case.
  --rounds <n>             Default 5; 3 with --sweep, 1 with --profile. A transactional case has its own default.
  --seconds <n>            The length of a measured stretch. Default 0.7, or a transactional case's own.
  --messages <n>           The backlog of tx-pipeline. By default it lasts each contender about --seconds.
  --rows <n>               The backlog of tx-relay. Default 1000000.
  --scale <n>              Warren against itself with n times the work.
  --beside <folder>        Also run the build of Warren in this checkout. Repeatable.
  --sweep                  Find the tuned peers' best prefetch, and keep it in bench/prefetch.json.
  --profile                Profile Warren's measured stretch into bench/profiles.
  --no-build               Use the last build.
  --write                  Keep the results in bench/results.json, and update docs/performance.md.

Headline: ${HEADLINE.map(({ name }) => name).join(' ')}
Wide: ${WIDE.map(({ name }) => name).join(' ')}
Transactions: ${TRANSACTIONS.map(({ name }) => name).join(' ')}`;

const SETS = new Map<string, (Case | TransactionCase)[]>(
  Object.entries({
    headline: HEADLINE,
    wide: WIDE,
    transactions: TRANSACTIONS,
    all: [...HEADLINE, ...WIDE, ...TRANSACTIONS],
  }),
);

export interface Options {
  cases: Case[];
  transactions: TransactionCase[];
  /** What is left out here is the case's own choice. */
  transactionSize: { rounds?: number; seconds?: number; messages?: number; rows: number };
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
      messages: text,
      rows: text,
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
  const positive = (name: 'rounds' | 'seconds' | 'scale' | 'messages' | 'rows'): number | undefined => {
    if (values[name] === undefined) return undefined;
    if (Number(values[name]) > 0 && Number.isFinite(Number(values[name]))) return Number(values[name]);
    throw new Error(`--${name} needs a number above 0.`);
  };

  const set = SETS.get(values.set?.toLowerCase() ?? (values.case ? 'all' : 'headline'));
  if (!set) throw new Error('--set needs headline, wide, transactions or all.');
  const cases = set.filter(({ name }) => pattern(values.case)?.test(name) ?? true);
  if (cases.length === 0) throw new Error('No case matches. --help lists them.');
  if (write && (sweep || profile || values.scale || values.beside))
    throw new Error('--write keeps plain comparisons only. Leave out --sweep, --profile, --scale and --beside.');
  const omits = ({ contenders }: { contenders: string[] }): boolean =>
    contenders.some((name) => pattern(values.contender)?.test(name) === false);
  if (write && cases.some(omits))
    throw new Error('--write replaces whole cases, so --contender may add contenders but not leave any out.');
  return {
    cases: cases.filter((testCase) => 'workload' in testCase),
    // These flags compare set-ups that the transactional cases do not have.
    transactions: sweep || values.scale || values.beside ? [] : TRANSACTIONS.filter((one) => cases.includes(one)),
    transactionSize: {
      rounds: positive('rounds') ?? (profile ? 1 : undefined),
      seconds: positive('seconds'),
      messages: positive('messages'),
      rows: Math.ceil(positive('rows') ?? 1_000_000),
    },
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
