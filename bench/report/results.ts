import type { Target } from '../cases.js';
import { quantile, type Sample } from '../trial/trial.js';

export type Metric = keyof Sample;

/** One contender in one case. */
export interface Row {
  name: string;
  peer?: boolean;
  prefetch?: number;
  weaker?: string;
  /** One for each round. */
  samples: Sample[];
  error?: string;
}

/** One case, from one run. */
export interface Result {
  name: string;
  title: string;
  /** The hardware, the versions and the length of a stretch. */
  setting: string;
  targets?: Target[];
  rows: Row[];
}

/** Column headings, in order. */
export const METRICS: Record<Metric, string> = {
  rate: 'Messages/s',
  time: 'Time, ms',
  p50: 'p50, ms',
  p99: 'p99, ms',
  cpu: 'CPU, µs/message',
  rss: 'Peak RSS, MB',
  first: 'First tenth, messages/s',
  last: 'Last tenth, messages/s',
  pace: 'Last tenth / first',
  growth: 'Peak RSS, end / middle',
  queries: 'Queries/s',
};

export function valuesOf(row: Row, metric: Metric): number[] {
  return row.error ? [] : row.samples.flatMap((sample) => sample[metric] ?? []);
}

export function median(row: Row, metric: Metric): number | undefined {
  const values = valuesOf(row, metric);
  return values.length > 0 ? quantile(values, 0.5) : undefined;
}

/** Only for throughput is more better. */
export function isMoreBetter(metric: Metric): boolean {
  return ['rate', 'first', 'last', 'pace'].includes(metric);
}

export function beats(metric: Metric, one: number, other: number): boolean {
  return isMoreBetter(metric) ? one > other : one < other;
}

/** Three significant digits, which is more than the noise allows. */
export function figure(value: number): string {
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}
