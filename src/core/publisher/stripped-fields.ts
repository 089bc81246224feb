// A contract's input travels, because the consumer applies the schema's transforms. Standard Schema does not say which
// fields of the input a schema strips, so this file finds out by running the schema.
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { types } from 'node:util';
import { andThen, isThenable } from '../util/async.js';

type Fields = Record<string, unknown>;

/** A payload is wrapped, because it may itself be a promise, which encoding must refuse. */
export interface Checked {
  readonly payload: unknown;
}

/**
 * The input without the fields that the schema strips, given the schema's output for it. The input is never changed.
 * The schema runs again only if the output lacks a field, and the result is a promise only if the schema is asynchronous.
 */
export function withoutStripped(schema: StandardSchemaV1, input: unknown, output: unknown): Checked | Promise<Checked> {
  if (keepsAll(input, output)) return { payload: input };

  // A field that the schema never reads cannot affect the output. A renamed field is read, so it stays.
  const watcher = new Watcher(input);
  return andThen(rerun(schema, watcher.view), (watched): Checked | Promise<Checked> => {
    if (watched) markPassedOn(watched.value, new Set());
    const read = watched ? watcher.readPart() : input;
    // A schema may read a field and still strip it, as a union does in a branch that fails.
    const kept = keptPart(read, output);
    if (kept === read) return { payload: read };
    return andThen(rerun(schema, kept), (result) => ({
      payload: result && isSameData(result.value, output) ? kept : read,
    }));
  });
}

type Rerun = { readonly value: unknown } | undefined;

/** Gives `undefined` if the schema refuses the value or throws. */
function rerun(schema: StandardSchemaV1, value: unknown): Rerun | Promise<Rerun> {
  const accepted = (result: StandardSchemaV1.Result<unknown>): Rerun => (result.issues ? undefined : result);
  try {
    const result = schema['~standard'].validate(value);
    return isThenable(result) ? Promise.resolve(result).then(accepted, () => undefined) : accepted(result);
  } catch {
    return undefined;
  }
}

/** The elements or fields that JSON would write for a value, if it has any. */
function fieldsOf(value: unknown): Fields | undefined {
  if (!isContainer(value)) return undefined;
  const form: unknown = typeof value['toJSON'] === 'function' ? (value as { toJSON(): unknown }).toJSON() : value;
  return isContainer(form) ? form : undefined;
}

function isContainer(value: unknown): value is Fields {
  if (typeof value !== 'object' || value === null) return false;
  return Array.isArray(value) || Object.prototype.toString.call(value) === '[object Object]';
}

/** Whether each field of the input has its counterpart in the output. */
function keepsAll(input: unknown, output: unknown): boolean {
  const fields = input === output ? undefined : fieldsOf(input);
  if (!fields) return true;
  if (!isContainer(output)) return false;
  if (Array.isArray(fields))
    return fields.length === output['length'] && fields.every((item, index) => keepsAll(item, output[index]));
  for (const key in fields) {
    if (fields[key] !== undefined && !(Object.hasOwn(output, key) && keepsAll(fields[key], output[key]))) return false;
  }
  return true;
}

const DROP = Symbol('drop');

/** A copy with each element or field replaced or dropped, or the value itself if none is. */
function mapFields(value: unknown, replace: (item: unknown, key: string) => unknown): unknown {
  const fields = fieldsOf(value);
  if (!fields) return value;
  const entries = Object.entries(fields).map(([key, item]) => [key, replace(item, key), item] as const);
  if (entries.every(([, item, before]) => Object.is(item, before))) return value;
  const copy = Object.fromEntries(entries.filter(([, item]) => item !== DROP).map(([key, item]) => [key, item]));
  return Array.isArray(fields) ? Object.assign(fields.slice(), copy) : copy;
}

/** The fields of the input that the output has too. */
function keptPart(input: unknown, output: unknown): unknown {
  if (input === output || !isContainer(output) || Array.isArray(input) !== Array.isArray(output)) return input;
  return mapFields(input, (item, key) =>
    Object.hasOwn(output, key) ? keptPart(item, output[key]) : Array.isArray(input) ? item : DROP,
  );
}

/** Two instances of a class never count as the same, because their private fields cannot be compared. */
function isSameData(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (types.isDate(a) && types.isDate(b)) return +a === +b;
  if (!isPlain(a) || !isPlain(b)) return false;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => isSameData(a[key], b[key]));
}

function isPlain(value: unknown): value is Fields {
  if (!isContainer(value)) return false;
  return Array.isArray(value) || Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) === null;
}

/** The watcher behind each view. */
const WATCHERS = new WeakMap<object, Watcher>();

/** Records which fields of a value, at any depth, are read through `view`. */
class Watcher {
  readonly view: unknown;
  /** The schema passed the value on as it is, so the handler may read all of it. */
  passedOn = false;
  private readonly read = new Map<string, Watcher>();

  constructor(private readonly value: unknown) {
    this.view = value;
    if (!isContainer(value)) return;
    // The target is a copy, because a proxy of a frozen object must return that object's own values.
    const copy = (
      Array.isArray(value) ? value.slice() : Object.setPrototypeOf({ ...value }, Object.getPrototypeOf(value) as object)
    ) as Fields;
    const view = new Proxy(copy, {
      get: (target, key): unknown => {
        const item: unknown = Reflect.get(target, key, value);
        return typeof key === 'string' ? this.note(key, item).view : item;
      },
      has: (target, key) => (this.noteKey(key), Reflect.has(target, key)),
      getOwnPropertyDescriptor: (target, key) => (this.noteKey(key), Reflect.getOwnPropertyDescriptor(target, key)),
    });
    WATCHERS.set((this.view = view), this);
  }

  /** A value of which no field was read stays whole: the schema may have stored it where it cannot be seen. */
  readPart(): unknown {
    const { value, read } = this;
    if (this.passedOn || !Object.keys(fieldsOf(value) ?? {}).some((key) => read.has(key))) return value;
    return mapFields(value, (item, key) => {
      const watcher = read.get(key);
      if (!watcher) return Array.isArray(value) ? item : DROP;
      const part = watcher.readPart();
      return part === watcher.value ? item : part;
    });
  }

  private noteKey(key: string | symbol): void {
    if (typeof key === 'string') this.note(key, (this.value as Fields)[key]);
  }

  private note(key: string, item: unknown): Watcher {
    let watcher = this.read.get(key);
    if (!watcher) this.read.set(key, (watcher = new Watcher(item)));
    return watcher;
  }
}

/** Marks each view that the output holds. */
function markPassedOn(output: unknown, seen: Set<unknown>): void {
  if (typeof output !== 'object' || output === null || seen.has(output) || ArrayBuffer.isView(output)) return;
  seen.add(output);
  const watcher = WATCHERS.get(output);
  if (watcher) return void (watcher.passedOn = true);
  const items: Iterable<unknown> = types.isMap(output) || types.isSet(output) ? output : Object.values(output);
  for (const item of items) markPassedOn(item, seen);
}
