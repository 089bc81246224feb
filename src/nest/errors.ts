import { types } from 'node:util';
import { HttpException, HttpStatus } from '@nestjs/common';
import { isPermanent, markPermanent } from '../core/errors.js';
import type { PublicFailure } from '../features/rpc/reply-style.js';
import { messageOf } from '../core/util/text.js';

const PASSING: number[] = [HttpStatus.REQUEST_TIMEOUT, HttpStatus.TOO_MANY_REQUESTS];
const VALIDATION_ERROR = /^\$?(?:Zod|Vali|Validation)Error$/;

/**
 * Marks what a guard or pipe threw as permanent if it refuses the message. Anything else, such as a guard's database
 * being down, is retried.
 */
export function markRefusal(error: unknown): void {
  if (error instanceof HttpException) {
    const status = error.getStatus();
    if (status < 400 || status >= 500 || PASSING.includes(status)) return;
    // A ValidationPipe's own message says only "Bad Request Exception".
    Reflect.set(error, 'message', detailsOf(error));
    markPermanent(error);
  } else if (isValidationError(error)) markPermanent(error);
}

/** The failures, in Nest's terms, that are meant for the caller of an RPC. */
export function disclose(error: unknown): PublicFailure | undefined {
  if (error instanceof HttpException) return { code: `HTTP_${error.getStatus()}`, message: detailsOf(error) };
  if (isValidationError(error) && isPermanent(error)) return { code: 'INVALID_PAYLOAD', message: messageOf(error) };
  // An RpcException, known by its shape because @nestjs/microservices is no dependency. One that wraps an
  // error is internal, as it is to Nest's own server.
  if (
    error instanceof Error &&
    'getError' in error &&
    typeof error.getError === 'function' &&
    !types.isNativeError(error.getError())
  )
    return { code: 'RPC_EXCEPTION', message: error.message };
  return undefined;
}

function isValidationError(error: unknown): error is Error {
  return typeof error === 'object' && VALIDATION_ERROR.test(String((error as Error | null)?.name));
}

function detailsOf(error: HttpException): string {
  const { message } = Object(error.getResponse()) as { message?: unknown };
  return Array.isArray(message) ? message.flatMap(complaintsOf).join('; ') : error.message;
}

/** An `exceptionFactory` may pass on class-validator's own errors, which also hold the refused values. */
function complaintsOf(item: unknown): string[] {
  const { constraints, children } = Object(item) as { constraints?: object; children?: unknown };
  const complaints = [
    ...Object.values(constraints ?? {}).map(messageOf),
    ...(Array.isArray(children) ? children.flatMap(complaintsOf) : []),
  ];
  return complaints.length > 0 ? complaints : [messageOf(item)];
}
