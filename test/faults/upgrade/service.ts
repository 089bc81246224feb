// One program that both the released and the current Warren run, so it uses only what the release exports.
// It takes calls as JSON lines on standard input, and reports as JSON lines on standard output.
import { createInterface } from 'node:readline';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  Bind,
  Consumer,
  type ConsumerOptions,
  Consumers,
  DeadLetters,
  type Delivery,
  PermanentError,
  Publish,
  Publisher,
  queue,
  type QueueOptions,
  Reply,
  ReplyError,
  RpcClient,
  WarrenModule,
} from 'nestjs-warren';

/** `fails` names the build whose handler throws: for good if `permanently`, else so that it is retried. */
export interface Task {
  id: string;
  fails?: string;
  permanently?: boolean;
}

const [build] = process.argv.slice(2);
const report = (line: object): void => console.log(JSON.stringify(line));

/** Enough attempts that a slow machine does not use them up. */
const retry = Array<'3s'>(20).fill('3s');

const KINDS: Record<string, [QueueOptions, ConsumerOptions]> = {
  defaults: [{}, {}],
  quorum: [{}, { retry }],
  classic: [{ type: 'classic' }, { retry }],
  limited: [{ maxLength: 1000, ttl: '1h', arguments: { 'x-max-length-bytes': 1_000_000 } }, { retry }],
  'limited-classic': [{ type: 'classic', maxLength: 1000, ttl: '1h' }, { retry }],
  shared: [{ type: 'quorum', shared: true }, { retry }],
  single: [{ singleActive: true }, { retry }],
  ordered: [{ singleActive: true }, { concurrency: 4, orderBy: () => 'one key' }],
};

function handle({ id, fails, permanently }: Task, delivery: Delivery): void {
  const { queue, exchange, routingKey, attempt, headers, messageId } = delivery;
  const event = fails === build ? 'failed' : 'handled';
  report({ event, id, queue, exchange, routingKey, attempt, messageId, tenant: headers.tenant, at: Date.now() });
  if (event === 'failed') throw new (permanently ? PermanentError : Error)(`Failed in ${build}.`);
}

const workers = Object.entries(KINDS).map(([kind, [declaration, options]]) => {
  @Injectable()
  class Worker {
    @Consumer(queue(`q-${kind}`, declaration), options)
    @Bind('tasks', kind)
    work(task: Task, delivery: Delivery): void {
      handle(task, delivery);
    }
  }
  return Worker;
});

@Injectable()
class Others {
  @Consumer('q-forward')
  @Publish('tasks', 'quorum')
  forward(task: Task): Task {
    return task;
  }

  @Consumer(`q-ask-${build}`)
  @Reply()
  square(n: number): object {
    if (n < 0) throw new ReplyError('No negative numbers.', 'NEGATIVE');
    return { square: n * n, build };
  }
}

@Module({ imports: [WarrenModule.forRoot()], providers: [...workers, Others] })
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error', 'warn'] });
const services = {
  publisher: app.get(Publisher),
  consumers: app.get(Consumers),
  deadLetters: app.get(DeadLetters),
  rpc: app.get(RpcClient),
};
report({ event: 'started' });

for await (const line of createInterface({ input: process.stdin })) {
  const { call, service, method, args } = JSON.parse(line);
  try {
    report({ call, result: await services[service][method](...args) });
  } catch (error) {
    const { name, message, remoteCode } = error;
    report({ call, error: { name, message, remoteCode } });
  }
}
await app.close();
