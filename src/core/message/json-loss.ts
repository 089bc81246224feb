import { clip, typeName } from '../util/text.js';

/** A value that JSON would replace, and the keys that lead to it. */
interface Loss {
  readonly path: (string | number)[];
  readonly what: string;
  readonly fix: string;
}

/** JSON leaves out the content of these, even if they have fields of their own. */
const FIXES: Record<string, string> = {
  Map: 'Convert it with Object.fromEntries().',
  Set: 'Convert it with Array.from().',
  Promise: 'Await it first.',
  Error: 'Send its name and message in a plain object.',
};
const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;

/** Throws, naming the path, if JSON turns a part of the payload into `null` or `{}`. The payload must have no cycle. */
export function refuseJsonLoss(payload: unknown): void {
  const loss = findLoss(payload, '');
  if (!loss) return;
  const steps = loss.path.map((key) =>
    typeof key === 'string' && IDENTIFIER.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`,
  );
  const subject = steps.length > 0 ? clip(`payload${steps.join('')}`, 512) : 'it';
  throw new TypeError(`${subject} is ${loss.what}, which JSON cannot hold. ${loss.fix}`);
}

/** This runs for every JSON payload, so it builds a path only after it has found a loss. */
function findLoss(value: unknown, key: string | number): Loss | undefined {
  if (typeof value !== 'object' || value === null) return lossOfNumber(value);
  const { toJSON } = value as { toJSON?: (key: string) => unknown };
  if (typeof toJSON !== 'function') return findLossIn(value);
  if (Buffer.isBuffer(value)) return undefined;
  if (Object.prototype.toString.call(value) === '[object Date]')
    return Number.isNaN(+value) ? { path: [], what: 'an invalid Date', fix: 'Send a valid one, or null.' } : undefined;
  const form = toJSON.call(value, String(key));
  return typeof form === 'object' && form !== null ? findLossIn(form) : lossOfNumber(form);
}

function findLossIn(value: object): Loss | undefined {
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const loss = findLoss(value[index], index);
      if (loss) return (loss.path.unshift(index), loss);
    }
    return undefined;
  }
  const ofType = value.constructor === Object ? undefined : lossOfType(value);
  if (ofType) return ofType;
  for (const key in value) {
    if (!Object.prototype.hasOwnProperty.call(value, key)) continue;
    const loss = findLoss((value as Record<string, unknown>)[key], key);
    if (loss) return (loss.path.unshift(key), loss);
  }
  return undefined;
}

function lossOfNumber(value: unknown): Loss | undefined {
  if (typeof value !== 'number' || Number.isFinite(value)) return undefined;
  return { path: [], what: String(value), fix: 'Send a finite number, a string or null.' };
}

/** Any other built-in type counts if nothing of it is written, as with a `RegExp`, an `ArrayBuffer` or an iterator. */
function lossOfType(value: object): Loss | undefined {
  if (Object.prototype.toString.call(value) === '[object Object]') return undefined;
  const type = typeName(value);
  if (type === 'Number') return lossOfNumber(Number(value));
  if (!Object.hasOwn(FIXES, type) && (Object.keys(value).length > 0 || JSON.stringify(value) !== '{}'))
    return undefined;
  return { path: [], what: `of type ${type}`, fix: FIXES[type] ?? 'Send a plain object, a list or a string.' };
}
