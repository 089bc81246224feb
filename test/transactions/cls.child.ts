// Runs an app with @nestjs-cls/transactional, which is CommonJS and so cannot load Nest 12 under Jest.
// Arguments: the library, the database's URL, the queue to consume and the queue to publish to.
import 'reflect-metadata';
import {
  ClsPluginTransactional,
  Propagation,
  Transactional,
  type TransactionalAdapter,
  TransactionHost,
} from '@nestjs-cls/transactional';
import { TransactionalAdapterDrizzleOrm } from '@nestjs-cls/transactional-adapter-drizzle-orm';
import { TransactionalAdapterPrisma } from '@nestjs-cls/transactional-adapter-prisma';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { Inject, Injectable, Module } from '@nestjs/common';
import { ClsModule } from 'nestjs-cls';
import { NestFactory } from '@nestjs/core';
import { Consumer, type Delivery, Publisher, WarrenModule } from 'nestjs-warren';
import { LIBRARIES } from './libraries.js';

const DB = 'DB';
type Adapter = TransactionalAdapter<unknown, object, object>;

const ADAPTERS: Record<string, unknown> = {
  TypeORM: new TransactionalAdapterTypeOrm({ dataSourceToken: DB }),
  Prisma: new TransactionalAdapterPrisma({ prismaInjectionToken: DB }),
  Drizzle: new TransactionalAdapterDrizzleOrm({ drizzleInstanceToken: DB }),
};

const [library, url, queue, out] = process.argv.slice(2) as [string, string, string, string];
const client = await new Map(LIBRARIES).get(library)!(url);

@Module({ providers: [{ provide: DB, useValue: client.root }], exports: [DB] })
class DatabaseModule {}

@Injectable()
class Bookings {
  constructor(
    @Inject(TransactionHost) private readonly host: TransactionHost<Adapter>,
    private readonly publisher: Publisher,
  ) {}

  plain(id: string) {
    return client.book(this.host.tx, id);
  }

  @Transactional()
  async required(id: string) {
    await client.book(this.host.tx, id);
  }

  @Transactional(Propagation.RequiresNew)
  async apart(id: string) {
    await client.book(this.host.tx, id);
  }

  @Transactional()
  async announce(id: string, fail: boolean) {
    await this.publisher.send(out, id, { transaction: this.host.tx });
    if (fail) throw new RangeError('declined');
  }
}

@Injectable()
class Payments {
  constructor(private readonly bookings: Bookings) {}

  @Consumer(queue, { transactional: true, retry: ['10ms'], concurrency: 2 })
  async charge(id: string, { attempt }: Delivery) {
    await this.bookings.plain(`${id} plain ${attempt}`);
    await this.bookings.apart(`${id} apart ${attempt}`);
    await this.bookings.required(`${id} required ${attempt}`);
    await this.bookings.announce(`${id} ${attempt}`, attempt === 1);
  }
}

const plugin = new ClsPluginTransactional({ imports: [DatabaseModule], adapter: ADAPTERS[library] as Adapter });

@Module({
  imports: [
    ClsModule.forRoot({ global: true, plugins: [plugin] }),
    WarrenModule.forRoot({ database: client.database }),
  ],
  providers: [Bookings, Payments],
})
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: ['warn', 'error'] });
await app
  .get(Bookings)
  .announce('rolled back', true)
  .catch(() => {});
await app.get(Bookings).announce('outside', false);
await Promise.all(['a', 'b'].map((id) => app.get(Publisher).send(queue, id)));
