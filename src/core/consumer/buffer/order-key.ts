import { PermanentError } from '../../errors.js';
import { messageOf, outline } from '../../util/text.js';
import type { Attempt } from '../attempt.js';
import type { ConsumerSpec } from '../spec.js';

/** Decodes a message as it arrives, and gives its `orderBy` key. Without a key, its pipeline throws the reason. */
export function readOrderKey(attempt: Attempt, orderBy: NonNullable<ConsumerSpec['orderBy']>): string | undefined {
  if (attempt.handler.name === undefined) return keyOfUnknown(attempt, orderBy);
  try {
    const payload = attempt.read();
    const key = checkedKey(() => orderBy(payload, attempt.delivery));
    attempt.decoded = () => payload;
    return key;
  } catch (error) {
    attempt.decoded = () => {
      throw error;
    };
    return undefined;
  }
}

/** A message that no handler takes waits for a newer process, and meanwhile holds its key, if that can be read. */
function keyOfUnknown(
  { handler, delivery }: Attempt,
  orderBy: NonNullable<ConsumerSpec['orderBy']>,
): string | undefined {
  try {
    return checkedKey(() => orderBy(handler.decode(delivery), delivery));
  } catch {
    return undefined;
  }
}

function checkedKey(compute: () => unknown): string {
  let key: unknown;
  try {
    key = compute();
  } catch (cause) {
    throw new PermanentError(`orderBy failed on this message: ${messageOf(cause)}`, { cause });
  }
  if (typeof key === 'string' || typeof key === 'number' || typeof key === 'bigint') return String(key);
  throw new PermanentError(`orderBy must return a string or a number, but gave ${outline(key)} for this message.`);
}
