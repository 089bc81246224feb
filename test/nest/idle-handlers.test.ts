import { beforeEach, expect, test } from '@jest/globals';
import { Injectable, type LoggerService, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader, NestFactory } from '@nestjs/core';
import { Bind, Consumer, WarrenModule } from 'nestjs-warren';
import { cleanUp, until } from '../support/index.js';

const warnings: string[] = [];
const logger: LoggerService = { log() {}, error() {}, warn: (text: string) => warnings.push(text) };
beforeEach(() => void (warnings.length = 0));

@Injectable()
class Billing {
  @Consumer('billing')
  handle() {}
}

@Injectable({ scope: Scope.REQUEST })
@Consumer('mail')
class Mail {
  @Bind('orders', '#')
  handle() {}
}

@Module({ imports: [WarrenModule.forRoot({ url: 'memory://' })], providers: [Billing] })
class AppModule {}

test('an app without WarrenModule is told once, and its providers get no extra property', async () => {
  @Module({ providers: [Billing, Mail] })
  class WithoutWarren {}

  const app = await NestFactory.createApplicationContext(WithoutWarren, { logger });

  expect(warnings).toEqual([expect.stringMatching(/Billing, Mail get no messages.*WarrenModule\.forRoot\(\)/)]);
  expect(Reflect.ownKeys(app.get(Billing))).toEqual([]);
});

test('a lazily loaded module is told once', async () => {
  @Module({ providers: [Mail] })
  class LazyModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger });
  cleanUp(() => app.close());
  for (let n = 0; n < 2; n++) await app.get(LazyModuleLoader).load(() => LazyModule);

  expect(warnings).toEqual([expect.stringMatching(/^The handlers of Mail get no messages.*loaded lazily/)]);
});

test('a hybrid app that never calls init is told, and one that does is not', async () => {
  const initialised = await NestFactory.createApplicationContext(AppModule, { logger });
  const hybrid = await NestFactory.create(AppModule, { logger });
  cleanUp(async () => void (await Promise.all([initialised.close(), hybrid.close()])));
  const createdAt = Date.now();
  hybrid.connectMicroservice({ strategy: { listen: (ready: () => void) => ready(), close() {}, addHandler() {} } });
  await hybrid.startAllMicroservices();

  await until(() => warnings.length > 0 && Date.now() > createdAt + 5000);
  expect(warnings).toEqual([expect.stringMatching(/Billing get no messages.*app\.init\(\)/)]);
});
