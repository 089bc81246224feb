import type { LoggerService, NestApplicationOptions, Type } from '@nestjs/common';
import { checkOptions, is, rule, type Rules } from '../core/util/rules.js';

/** The options of `runWorker`. */
export interface WorkerOptions {
  /** Runs this many worker processes under a supervisor. By default the app runs in this process. */
  readonly workers?: number;
  /** The queues to consume, where `*` stands for any text. It replaces the `consume` option of every connection. */
  readonly only?: string | readonly string[];
  /** Serves `/livez`, `/readyz` and `/metrics` here, for all workers together. 0 takes a free port. */
  readonly port?: number;
  /** The address that `port` is opened on. Default `'127.0.0.1'`. */
  readonly host?: string;
  /** Drains and replaces a worker whose resident memory passes this: bytes, or a size such as `'512MB'`. */
  readonly maxMemory?: number | string;
  /** Replaces the `url` of the app's only connection, or else of its default one. */
  readonly url?: string | readonly string[];
  /**
   * The logger or log levels, as `NestFactory` takes them, or the class of a logger that the app provides. By default
   * the host uses the app's nestjs-pino `Logger` or its subclass of `ConsoleLogger`, if it provides one.
   */
  readonly logger?: NestApplicationOptions['logger'] | Type<LoggerService>;
}

const MEGABYTE = 1024 * 1024;
const SIZE = /^(\d+(?:\.\d+)?) *(?:([kmg])i?)?b?$/;

/** A size in bytes, or `NaN` if the value is not one. Every unit is a power of 1024. */
export function bytes(size: unknown): number {
  const [, amount, unit = ' '] = SIZE.exec(String(size).trim().toLowerCase()) ?? [];
  return Number(amount) * 1024 ** ' kmg'.indexOf(unit);
}

/** Writes bytes as whole megabytes. */
export function formatSize(size: number): string {
  return `${Math.round(size / MEGABYTE)}MB`;
}

const text = rule('a string that is not empty', (value) => typeof value === 'string' && value.trim() !== '');
const texts = rule(`${text.expected}, or a list of such`, (value) => {
  const list = [value].flat();
  return list.length > 0 && list.every(text.accepts);
});

const RULES: Rules<WorkerOptions> = {
  workers: is.integer(1, 256),
  only: texts,
  port: is.integer(0, 65_535),
  host: text,
  maxMemory: rule("a size of at least 1MB, such as '512MB' or '1.5GB'", (value) => bytes(value) >= MEGABYTE),
  url: { ...texts, secret: true },
  logger: is.either(is.object, is.function, is.list, is.oneOf(false)),
};

/** Throws a `ConfigError` that starts with `where` unless the options can be used. */
export function checkWorkerOptions(where: string, options: WorkerOptions): void {
  checkOptions(where, options, RULES);
  const withPort = rule('given together with a port', () => options.port !== undefined);
  checkOptions(where, { host: options.host }, { host: withPort });
}
