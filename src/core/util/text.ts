import { inspect } from 'node:util';
import { redact } from './redact.js';

export { redact };

// Control characters, and the marks that reorder or break a line.
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Makes foreign text safe for one line of a log or terminal. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (char) =>
    char === '\n' ? '\\n' : `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Cuts text to `length` characters, marking the cut. */
export function clip(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** A short rendering of a value that the app gave to Warren, for an error message. */
export function show(value: unknown): string {
  return excerpt(inspect(value, { depth: 2, breakLength: Infinity, maxStringLength: Infinity }), 2048);
}

/** The built-in type of a value, such as `Map`. */
export function typeName(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** Like `show`, for a value that may hold secrets: of an object it gives the type and the keys, and no values. */
export function outline(value: unknown): string {
  if (typeof value !== 'object' || value === null) return show(value);
  const keys = Symbol.iterator in value ? [] : Object.keys(value);
  const listed = keys.length > 0 ? ` with the keys ${excerpt(keys.slice(0, 10).join(', '), 200)}` : '';
  return `a value of type ${typeName(value)}${listed}`;
}

/** What a thrown value says about itself, without credentials. Never throws, whatever was thrown. */
export function describeError(error: unknown): { name: string; message: string; stack?: string } {
  try {
    if (typeof error === 'string') return { name: 'Error', message: excerpt(error, 2048) };
    const { name, message, stack, errors, cause } = (error ?? {}) as Partial<AggregateError>;
    if (message === '' && errors?.[0]) return describeError(errors[0]);
    return {
      name: typeof name === 'string' ? excerpt(name, 128) : 'Error',
      message: typeof message === 'string' ? excerpt(message, 2048) : outline(error),
      stack: typeof stack === 'string' ? withCauses(stack, cause) : undefined,
    };
  } catch {
    return { name: 'Error', message: 'A value that cannot be read was thrown.' };
  }
}

/** The message of a thrown value. */
export function messageOf(error: unknown): string {
  return describeError(error).message;
}

/** A stack with one line for each cause, which is where "fetch failed" says why. At most 4,096 characters. */
function withCauses(stack: string, first: unknown): string {
  let causes = '';
  for (let cause = first, depth = 0; cause !== undefined && cause !== null && depth < 3; depth++) {
    const { name, message, cause: next } = cause as Partial<Error>;
    causes += `\nCaused by: ${excerpt(typeof message === 'string' ? `${name ?? 'Error'}: ${message}` : outline(cause), 256)}`;
    cause = next;
  }
  return excerpt(stack, 4096 - causes.length) + causes;
}

/** Redacts before it cuts, because a password whose "@" was cut off cannot be recognised. */
function excerpt(text: string, length: number): string {
  return clip(redact(text), length);
}
