import type { Type } from '@nestjs/common';
import { decoratedParameters, type Parameter, ParameterKind } from './internals.js';

/** What a handler method takes. */
interface Signature {
  /** Every parameter that gets a value, keyed by `kind:index`. The last is always the delivery. */
  readonly parameters: Record<string, Parameter>;
  /** It has no parameter decorators but `@Tx()`, so no pipe applies. */
  readonly plain: boolean;
  readonly takesTransaction: boolean;
  /** What the compiler recorded as the payload's type; `fields` if parameters take only fields of the payload. */
  readonly payload: object | 'fields' | 'untyped' | 'absent';
}

/** Reads a handler's parameters. Of the undecorated ones, the first is the payload and the next the delivery. */
export function signatureOf(type: Type, method: string): Signature {
  const types = Reflect.getMetadata('design:paramtypes', type.prototype, method) as
    ({ name: string } | undefined)[] | undefined;
  const decorated = decoratedParameters(type, method);
  const parameters = { ...decorated };
  const taken = new Set(Object.values(decorated).map(({ index }) => index));
  const ofKind = (kind: number): Parameter[] =>
    Object.entries(parameters).flatMap(([key, one]) => (key.startsWith(`${kind}:`) ? [one] : []));
  const add = (kind: number, index: number): void => void (parameters[`${kind}:${index}`] = { index, pipes: [] });

  const count = Math.max(types?.length ?? 2, ...[...taken].map((index) => index + 1));
  const missing = [ParameterKind.payload, ParameterKind.delivery].filter((kind) => ofKind(kind).length === 0);
  for (let index = 0; index < count && missing.length > 0; index++) if (!taken.has(index)) add(missing.shift()!, index);
  // This is how @Publish tells the consumer's call from any other.
  add(ParameterKind.delivery, count);

  const transactions = ofKind(ParameterKind.transaction).length;
  const payloads = ofKind(ParameterKind.payload);
  const whole = payloads.find(({ data }) => typeof data !== 'string');
  const hasCustom = Object.values(decorated).some((parameter) => 'factory' in parameter);
  let payload: Signature['payload'] = payloads.length > 0 ? 'fields' : hasCustom ? 'untyped' : 'absent';
  if (whole) payload = types ? (types[whole.index] ?? Object) : 'untyped';
  return {
    parameters,
    plain: taken.size === transactions,
    takesTransaction: transactions > 0,
    payload,
  };
}
