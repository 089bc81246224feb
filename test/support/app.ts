import type { INestApplicationContext, LoggerService, ModuleMetadata, Provider } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  Consumers,
  Publisher,
  Queues,
  RpcClient,
  type WarrenEvent,
  WarrenEvents,
  WarrenHealth,
  WarrenModule,
  type WarrenOptions,
} from 'nestjs-warren';
import type { Registry } from '../../src/nest/registry.js';
import { REGISTRY } from '../../src/nest/tokens.js';
import { brokerUrl } from './broker-url.js';
import { cleanUp } from './clean-up.js';
import { track } from './names.js';

/** A started Nest app with its services at hand, and all that it has logged and emitted. */
export interface TestApp {
  readonly app: INestApplicationContext;
  readonly publisher: Publisher;
  readonly rpc: RpcClient;
  readonly consumers: Consumers;
  readonly queues: Queues;
  readonly health: WarrenHealth;
  readonly events: WarrenEvent[];
  /** Lines as `level: text`. Nest's logger is global, so they include those of the file's other running apps. */
  readonly logs: string[];
  close(): Promise<void>;
}

const lines: string[][] = [];
const record = (level: string) => (message: unknown) =>
  lines.forEach((logs) => logs.push(`${level}: ${String(message)}`));
const logger: LoggerService = { log: record('log'), warn: record('warn'), error: record('error') };

/** Starts an app on the shared broker. It is closed, and its uniquely named queues deleted, after the file. */
export async function startApp(
  providers: Provider[] = [],
  options: WarrenOptions = {},
  more: ModuleMetadata = {},
): Promise<TestApp> {
  const app = await Test.createTestingModule({
    ...more,
    imports: [WarrenModule.forRoot({ url: options.url ?? brokerUrl(), ...options }), ...(more.imports ?? [])],
    providers: [...providers, ...(more.providers ?? [])],
  })
    .setLogger(logger)
    .compile();

  const logs: string[] = [];
  const events: WarrenEvent[] = [];
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= app.close().finally(() => lines.splice(lines.indexOf(logs), 1)));
  lines.push(logs);
  app.get(WarrenEvents).subscribe((event) => events.push(event));
  cleanUp(async () => {
    await close().catch(() => {});
    trackTopology(app);
  });
  await app.init();

  const [publisher, rpc, consumers, queues, health] = [
    app.get(Publisher),
    app.get(RpcClient),
    app.get(Consumers),
    app.get(Queues),
    app.get(WarrenHealth),
  ];
  return { app, publisher, rpc, consumers, queues, health, events, logs, close };
}

/** Has the app's uniquely named queues and exchanges deleted after the file, its retry queues included. */
export function trackTopology(app: INestApplicationContext): void {
  for (const warren of app.get<Registry>(REGISTRY).connections.values()) {
    try {
      const { exchanges, queues } = warren.config.planner.plan();
      track(...[...exchanges, ...queues].map(({ name }) => name));
    } catch {
      // It failed before it had a plan, so it declared nothing.
    }
  }
}

/** A promise that a test opens when it wants waiting handlers to go on. */
export function gate(): { readonly opened: Promise<void>; open(): void } {
  let open!: () => void;
  return { opened: new Promise((resolve) => (open = resolve)), open };
}
