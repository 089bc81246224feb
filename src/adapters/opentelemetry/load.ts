import type { Log } from '../../core/log.js';
import type { Endpoint } from '../../core/transport/transport.js';
import { messageOf } from '../../core/util/text.js';
import type { Tracer } from '../../features/tracing/tracer.js';

/** Where every copy of `@opentelemetry/api` 1.x keeps what an SDK has registered. */
const REGISTERED = Symbol.for('opentelemetry.js.api.1');

/**
 * Gives a tracer if the app has registered an OpenTelemetry SDK, and otherwise loads nothing. `server` gives the node that
 * the app is connected to.
 */
export async function loadTracer(log: Log, server: () => Endpoint | undefined): Promise<Tracer | undefined> {
  const { trace, metrics } = (Reflect.get(globalThis, REGISTERED) ?? {}) as { trace?: unknown; metrics?: unknown };
  if (!trace && !metrics) return undefined;
  try {
    const { OpenTelemetryTracer } = await import('./open-telemetry-tracer.js');
    return new OpenTelemetryTracer(server);
  } catch (error) {
    log.warn(
      'telemetry',
      `Messages are not traced. Add @opentelemetry/api to the app's dependencies. ${messageOf(error)}`,
    );
    return undefined;
  }
}
