import { AsyncLocalStorage } from 'node:async_hooks';
import type { Attempt } from '../../core/consumer/attempt.js';
import type { Step } from '../../core/consumer/pipeline.js';
import { type FieldsOf, messageFields } from '../../core/consumer/reporter.js';
import type { LogFields } from '../../core/log.js';
import { findHeader } from '../../core/message/headers.js';
import type { PublishStep } from '../../core/publisher/publish-pipeline.js';
import { isShortString } from '../../core/util/rules.js';

/** The attempt whose handler is running, and the headers that it passes on. A handler may publish on any connection. */
const current = new AsyncLocalStorage<{ readonly attempt: Attempt; readonly names: readonly string[] }>();

const SECRET_NAME = /authorization|cookie|token|secret|password|api.?key/i;

/** The consume step that lets the messages of a handler inherit these headers and the correlation id. */
export function propagateStep(names: readonly string[]): Step {
  return (attempt, next) => current.run({ attempt, names }, next, attempt);
}

/** The publish step that adds what the running handler passes on, unless the call sets its own. */
export const inheritStep: PublishStep = ({ properties }) => {
  const source = current.getStore();
  // A timer or a pooled connection can outlive the handler that started it, and then works for other messages.
  if (!source || source.attempt.hasEnded) return;
  const { correlationId, properties: incoming } = source.attempt.delivery;
  // A binary id grows as text, and may no longer fit.
  if (isShortString(correlationId)) properties.correlationId ??= correlationId;
  for (const name of source.names) {
    const value = incoming.headers && findHeader(incoming.headers, name);
    if (value === undefined || (properties.headers && findHeader(properties.headers, name) !== undefined)) continue;
    properties.headers = { ...properties.headers, [name]: value };
  }
};

/** The log fields of a message, with these headers among them. */
export function propagatedFields(names: readonly string[]): FieldsOf {
  return (delivery) => ({
    ...Object.fromEntries(names.map((name) => [name, asField(name, findHeader(delivery.headers, name))])),
    ...messageFields(delivery),
  });
}

/** Lists and tables are left out, because they may hold anything. */
function asField(name: string, value: unknown): LogFields[string] {
  if (value === undefined || (typeof value === 'object' && !Buffer.isBuffer(value))) return undefined;
  if (SECRET_NAME.test(name)) return '***';
  return typeof value === 'number' || typeof value === 'boolean' ? value : String(value);
}
