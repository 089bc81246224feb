import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { ConfigError } from '../core/errors.js';
import { messageOf, printable } from '../core/util/text.js';
import type { WorkerStatusRegistry } from './worker-status-registry.js';
import { say } from './log.js';
import { renderMetrics } from './metrics.js';

interface Answer {
  readonly status: number;
  readonly body: string;
  readonly type?: string;
}

/** Serves `/livez`, `/readyz` and `/metrics` until the process ends. */
export async function serveProbes(statuses: WorkerStatusRegistry, port: number, host: string): Promise<void> {
  const server = createServer((request, response) => {
    void answer(statuses, request).then(({ status, body, type = 'text/plain; charset=utf-8' }) => {
      const headers = { 'content-type': type, 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' };
      response.writeHead(status, { ...headers, allow: 'GET, HEAD' }).end(body);
    });
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    throw new ConfigError(`The probes cannot be served (${messageOf(error)}). Choose another port or host.`);
  }
  const { address, family, port: taken } = server.address() as AddressInfo;
  say('log', `Serving /livez, /readyz and /metrics at http://${family === 'IPv6' ? `[${address}]` : address}:${taken}`);
}

async function answer(statuses: WorkerStatusRegistry, { method, url = '' }: IncomingMessage): Promise<Answer> {
  if (method !== 'GET' && method !== 'HEAD') return { status: 405, body: 'Use GET.\n' };
  switch (url.split('?')[0]) {
    case '/livez':
      return verdict(statuses.notLive());
    case '/readyz':
      return verdict(statuses.notReady());
    case '/metrics':
      return { status: 200, ...(await renderMetrics(statuses)) };
    default:
      return { status: 404, body: 'Try /livez, /readyz or /metrics.\n' };
  }
}

function verdict(reasons: string[]): Answer {
  if (reasons.length === 0) return { status: 200, body: 'ok\n' };
  return { status: 503, body: `${reasons.map(printable).join('\n')}\n` };
}
