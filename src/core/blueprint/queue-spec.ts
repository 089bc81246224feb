import { isDeepStrictEqual } from 'node:util';
import type { QueueSpec } from '../consuming/handler.js';
import { type ConsumerOptions, MAX_PREFETCH } from '../consuming/options.js';
import { ConfigError } from '../errors.js';
import type { Settings } from '../options.js';
import { retryPolicy } from '../retry/policy.js';
import type { WorkQueue } from '../topology/planner.js';
import { milliseconds } from '../util/duration.js';
import { show } from '../util/text.js';
import type { HandlerDefinition } from './definitions.js';

/** The options that belong to a queue as a whole. One of its handlers may give them for all. */
const SHARED = ['concurrency', 'prefetch', 'protocol', 'batch', 'orderBy', 'onDeadLetter', 'breaker'] as const;

/** RabbitMQ's default ack timeout. */
const ACK_TIMEOUT = 30 * 60_000;

/** Each handler's options in full: the module's defaults, then its decorators, then the `queues` override. */
export function effectiveOptions(
  settings: Settings,
  queue: WorkQueue,
  handlers: readonly HandlerDefinition[],
): ConsumerOptions[] {
  const shared: Record<string, unknown> = {};
  for (const key of SHARED) {
    const [first, ...others] = handlers.filter(({ options }) => options[key] !== undefined);
    const other = others.find(({ options }) => !isDeepStrictEqual(options[key], first!.options[key]));
    if (other) {
      throw new ConfigError(
        `${first!.name} and ${other.name} share queue '${queue.name}', but set ${key} to ${show(first!.options[key])} and ${show(other.options[key])}. It applies to the whole queue: set it once.`,
      );
    }
    shared[key] = first?.options[key];
  }
  const { name: _, ...override } = Object.hasOwn(settings.queues, queue.name) ? settings.queues[queue.name]! : {};
  return handlers.map(({ options }) => {
    const chosen: ConsumerOptions = { ...given(options), ...given(shared), ...given(override) };
    return { ...fittingDefaults(settings.defaults, queue, chosen), ...chosen };
  });
}

/**
 * The defaults, less those that have no meaning for this handler. One that carries a guarantee or changes what the
 * handler receives, such as `orderBy`, `ack` or `batch`, is never set aside: a conflict with it is refused.
 */
function fittingDefaults(defaults: ConsumerOptions, queue: WorkQueue, chosen: ConsumerOptions): ConsumerOptions {
  const all = { ...given(defaults), ...chosen };
  const { prefetch, concurrency } = defaults;
  const temporary = queue.declaration.role === 'temporary';
  const outgrown = typeof prefetch === 'number' && (chosen.concurrency || chosen.batch);
  const supplied = typeof chosen.prefetch === 'number' ? chosen.prefetch / (all.batch?.size ?? 1) : Infinity;
  return given({
    ...defaults,
    concurrency: concurrency && Math.min(concurrency, Math.max(Math.floor(supplied), 1)),
    prefetch: outgrown ? Math.max(prefetch, messagesAtOnce(all)) : prefetch,
    retry: temporary || all.ack === 'none' ? undefined : defaults.retry,
    format: all.protocol ? undefined : defaults.format,
    onDeadLetter: all.orderBy && !temporary ? defaults.onDeadLetter : undefined,
  });
}

function messagesAtOnce({ concurrency = 1, batch }: ConsumerOptions): number {
  return concurrency * (batch?.size ?? 1);
}

/** The options that are not `undefined`. */
export function given<T extends object>(options: T): Partial<T> {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as Partial<T>;
}

/** Refuses combinations that cannot work, and sums up how the queue is consumed. `options` are the effective ones. */
export function queueSpec(
  settings: Settings,
  queue: WorkQueue,
  handlers: readonly HandlerDefinition[],
  options: readonly ConsumerOptions[],
): QueueSpec {
  for (const [index, handler] of handlers.entries()) {
    const problem = findConflict(queue, handler, options[index]!, options);
    if (problem) throw new ConfigError(`${handler.name}: ${problem}${inherited(settings, handler)}`);
  }
  const { concurrency = 1, prefetch = 'auto', ack, protocol, orderBy, onDeadLetter, batch, breaker } = options[0]!;
  const schedules = options.map(({ retry }) => retryPolicy(retry).delays);
  return {
    queue,
    enabled:
      queue.declaration.role === 'temporary' ||
      [queue.name, queue.declaration.name].some((name) => isSelected(settings.consume, name)),
    concurrency,
    prefetch,
    atMostOnce: ack === 'none',
    publishes: handlers.some(({ publish }) => publish),
    retry: { delays: schedules.reduce((longest, delays) => (delays.length > longest.length ? delays : longest)) },
    protocol,
    orderBy,
    onDeadLetter,
    batch: batch && { size: batch.size, wait: milliseconds(batch.wait) },
    breaker: breaker && { failures: breaker.failures, pause: milliseconds(breaker.pause) },
  };
}

/** Whether the `consume` option takes in a queue name. In a pattern, `*` stands for any text. */
export function isSelected(consume: Settings['consume'], name: string): boolean {
  if (typeof consume === 'boolean') return consume;
  const literal = (text: string): string => text.replace(/[^\w]/g, '\\$&');
  return [consume]
    .flat()
    .some((pattern) => new RegExp(`^${pattern.trim().split('*').map(literal).join('.*')}$`, 's').test(name));
}

/** A conflict may involve an option that is nowhere to be seen on the handler. */
function inherited({ defaults }: Settings, { options }: HandlerDefinition): string {
  const keys = Object.keys(given(defaults)).filter((key) => !(key in given(options)));
  return keys.length > 0 ? ` WarrenModule's defaults set ${keys.join(', ')} for this handler.` : '';
}

function findConflict(
  queue: WorkQueue,
  handler: HandlerDefinition,
  own: ConsumerOptions,
  all: readonly ConsumerOptions[],
): string | undefined {
  const { prefetch = 'auto', ack, batch, orderBy, protocol, format, retry } = own;
  const temporary = queue.declaration.role === 'temporary';
  const retries = retry !== undefined && retryPolicy(retry).delays.length > 0;
  const needed = messagesAtOnce(own);
  const neededBy = batch ? `concurrency × batch.size (${needed})` : `concurrency (${needed})`;

  const conflicts: [unknown, string][] = [
    [
      prefetch !== 'auto' && prefetch < needed,
      `prefetch (${prefetch}) is below ${neededBy}, so handlers would starve. Raise it, or use 'auto'.`,
    ],
    [needed > MAX_PREFETCH, `${neededBy} exceeds the ${MAX_PREFETCH} messages that a consumer can hold. Lower it.`],
    [
      ack === 'none' && all.some((other) => other.ack !== 'none'),
      `ack: 'none' applies to the whole queue '${queue.name}'. Set it on every handler, or on none.`,
    ],
    [ack === 'none' && retries, "ack: 'none' is at most once, so it cannot retry. Remove one of the two."],
    [ack === 'none' && orderBy, "orderBy needs acks to keep its order. Remove ack: 'none'."],
    [
      ack === 'none' && batch,
      "ack: 'none' is at most once, but the messages of a failed batch run again singly. Use retry: false instead.",
    ],
    [
      temporary && own.onDeadLetter === 'pause',
      'a temporary queue has no dead letters to pause at. Remove onDeadLetter, or use queue().',
    ],
    [temporary && retries, 'a temporary queue has no retry queues. Remove retry, or use queue().'],
    [temporary && handler.binds.length === 0, 'nothing can reach a temporary queue without a binding. Add @Bind.'],
    [
      batch && all.length > 1,
      `a batch handler must be the only handler of '${queue.name}'. Give it a queue of its own.`,
    ],
    [
      batch && ['text', 'bytes'].includes(handler.declaredDecoding as string),
      'a batch handler gets a list. Declare its payload as an array, and set format for text or bytes.',
    ],
    [batch && orderBy, 'batch and orderBy cannot be combined, because a batch mixes keys. Remove one of the two.'],
    [
      batch && (handler.reply || handler.publish),
      'a batch has no single result for @Reply or @Publish. Inject Publisher and publish from the handler.',
    ],
    [batch && protocol, "protocol: 'nest' answers each request, so it cannot be batched. Remove one of the two."],
    [
      orderBy && !temporary && !queue.declaration.arguments['x-single-active-consumer'],
      `orderBy needs one process at a time to get the messages. Use queue('${queue.name}', { singleActive: true }).`,
    ],
    [
      orderBy && retryPolicy(retry).delays.reduce((sum, delay) => sum + delay, 0) >= ACK_TIMEOUT,
      "with orderBy, retries wait unacked in the process, and these delays reach the broker's 30-minute ack timeout. Shorten them.",
    ],
    [
      batch && milliseconds(batch.wait) >= ACK_TIMEOUT,
      "batch.wait reaches the broker's 30-minute ack timeout. Shorten it.",
    ],
    [own.onDeadLetter && !orderBy, 'onDeadLetter has an effect only with orderBy. Add that, or remove it.'],
    [
      handler.patterns.length > 0 && !protocol,
      "@Pattern routes Nest's envelope. Add protocol: 'nest' to @Consumer, or route with @Bind.",
    ],
    [protocol && format && format !== 'json', "protocol: 'nest' is always JSON. Remove format."],
    [protocol && handler.reply?.format, "protocol: 'nest' replies in Nest's envelope. Remove the format from @Reply."],
    [
      protocol && handler.binds.some(({ contract }) => contract),
      "a contract describes a bare payload, not Nest's envelope. Use @Bind(exchange, key) and the schema option.",
    ],
    [
      handler.options.schema && handler.binds.some(({ contract }) => contract?.schema),
      'both the contract and the schema option would validate the payload. Remove the option.',
    ],
  ];
  return conflicts.find(([applies]) => applies)?.[1];
}
