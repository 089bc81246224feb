import { Inject } from '@nestjs/common';
import { DEFAULT_CONNECTION } from '../../config/options.js';
import { serviceToken } from '../tokens.js';

/** One of Warren's injectable services, such as `Publisher`. */
export type WarrenService = abstract new (...args: never[]) => unknown;

/** The injection token of a service on a named connection, for `app.get()` and factory providers. */
export function getWarrenToken(service: WarrenService, connection: string = DEFAULT_CONNECTION): string {
  return serviceToken(service, connection);
}

/** Injects the service of a named connection. For the default connection, the class alone is enough. */
export function InjectWarren(service: WarrenService, connection?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getWarrenToken(service, connection));
}
