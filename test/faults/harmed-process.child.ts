// A worker whose handlers harm their own process. Arguments: the scenario, then its queues.
import 'reflect-metadata';
import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Consumer, Consumers, queue, WarrenModule } from 'nestjs-warren';

const [scenario, name] = process.argv.slice(2) as [string, string];
// Synchronous, so that a line is out before the process dies.
const say = (line: string) => writeSync(1, `${line}\n`);

@Injectable()
class Blocking {
  @Consumer(name)
  async block({ thenWait }: { thenWait: boolean }) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4500);
    if (thenWait) await sleep(100);
    say('finished');
  }
}

@Injectable()
class Large {
  constructor(private readonly consumers: Consumers) {}

  @Consumer(queue(name, { singleActive: true }), { orderBy: () => 'key' })
  async book({ n }: { n: number }) {
    // The first one lasts until no more arrive, so that the window fills however slow the broker is.
    const buffered = () => this.consumers.list()[0]!.buffered;
    for (let before = -1; n === 0 && (buffered() < 8 || buffered() > before); await sleep(2000)) before = buffered();
    await sleep(50);
    say(`booked ${n} with ${Math.round(process.memoryUsage().arrayBuffers / 2 ** 20)} MiB of buffers`);
  }
}

const providers = [{ Blocking, Large }[scenario as 'Blocking' | 'Large']];
await NestFactory.createApplicationContext({ module: class {}, imports: [WarrenModule.forRoot()], providers });
say('ready');
