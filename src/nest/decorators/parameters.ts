import type { PipeTransform, Type } from '@nestjs/common';
import { addParameter, type Elements, ParameterKind } from '../internals.js';

/** A pipe, or its class. */
export type Pipe = PipeTransform<never, unknown> | Type<PipeTransform<never, unknown>>;

/** The message's payload, after the pipes. Without any parameter decorator, the first parameter is the payload. */
export function Payload(...pipes: Pipe[]): ParameterDecorator;
/** One property of the payload, after the pipes. */
export function Payload(property: string, ...pipes: Pipe[]): ParameterDecorator;
export function Payload(...args: (string | Pipe)[]): ParameterDecorator {
  const [first, ...rest] = args;
  return typeof first === 'string'
    ? addParameter(ParameterKind.payload, first, rest)
    : addParameter(ParameterKind.payload, undefined, args);
}

/** One of the publisher's headers, after the pipes. The name's letter case does not matter. */
export function MessageHeader(name: string, ...pipes: Pipe[]): ParameterDecorator {
  return addParameter(ParameterKind.header, name, pipes);
}

/** The `Delivery`. Without any parameter decorator, the second parameter is the delivery. */
export function Ctx(): ParameterDecorator {
  return addParameter(ParameterKind.delivery, undefined, []);
}

/**
 * The payloads of a batch, each through the pipes as a `type`. TypeScript records no element type for a list, so
 * this is how a `ValidationPipe` learns the class.
 */
export function Payloads(type: Type, ...pipes: Pipe[]): ParameterDecorator {
  return addParameter(ParameterKind.payload, { each: type } satisfies Elements, pipes);
}

/** The transaction of a handler with `transactional`: the transaction object of the module's database library. */
export function Tx(): ParameterDecorator {
  return addParameter(ParameterKind.transaction, undefined, []);
}
