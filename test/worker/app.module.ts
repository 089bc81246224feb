// The app under the host. It prints what it does, and files in the folder SWITCHES make it misbehave.
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { Consumer, PermanentError, WarrenModule } from 'nestjs-warren';

const { QUEUE, SWITCHES, WARREN = '{}', SECOND } = process.env;
const isOn = (name: string) => existsSync(join(SWITCHES!, name));
const print = (event: string) => console.log(`${event} pid=${process.pid}`);
const hoard: Buffer[] = [];

async function whileOn(name: string) {
  while (isOn(name)) await sleep(10);
}

@Injectable()
class Jobs {
  async onModuleInit() {
    print('init');
    if (Object.keys(createRequire(import.meta.url).cache).some((file) => file.includes('prom-client')))
      print('metrics');
    if (isOn('fail-start')) throw new Error('no database at postgres://app:hunter2@db');
    await whileOn('hold-start');
  }

  async onModuleDestroy() {
    print('destroy');
    await whileOn('hold-stop');
  }

  @Consumer(QUEUE!, { concurrency: 4, retry: false })
  async handle(job: string) {
    print(`begin ${job}`);
    if (job === 'bad') throw new PermanentError('bad job');
    if (job === 'hoard') hoard.push(Buffer.alloc(400 * 1024 * 1024, 1));
    while (job === 'spin' && isOn('hold'));
    await sleep(5);
    await whileOn('hold');
    print(`done ${job}`);
  }
}

@Injectable()
class Elsewhere {
  @Consumer(SECOND ?? 'unused', { connection: 'second', retry: false })
  handle() {}
}

@Module({
  imports: [
    WarrenModule.forRoot(JSON.parse(WARREN)),
    ...(SECOND ? [WarrenModule.forRoot({ name: 'second', url: 'memory://' })] : []),
  ],
  providers: [Jobs, ...(SECOND ? [Elsewhere] : [])],
})
export class AppModule {}
