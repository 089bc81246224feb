// Runs the @nestjs-cls/transactional sample on DATABASE_URL, and prints the orders that it announced. It is a program
// because that package is CommonJS, which Jest does not let require Nest 12.
import { ClsPluginTransactional } from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { Test } from '@nestjs/testing';
import { ClsModule } from 'nestjs-cls';
import { Publisher } from 'nestjs-warren';
import { TestBroker } from 'nestjs-warren/testing';
import { DataSource } from 'typeorm';
import { OrderRepository, PhoneOrders } from '../../samples/transactions/cls.js';
import { withTypeOrm } from '../../samples/transactions/libraries.js';
import { Order, orderPlaced } from '../../samples/transactions/model.js';

const source = await new DataSource({
  type: 'postgres',
  url: process.env.DATABASE_URL,
  entities: [Order],
}).initialize();
const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
const app = await Test.createTestingModule({
  imports: [
    {
      module: class Clients {},
      global: true,
      providers: [{ provide: DataSource, useValue: source }],
      exports: [DataSource],
    },
    ClsModule.forRoot({ global: true, plugins: [new ClsPluginTransactional({ adapter })] }),
    withTypeOrm,
    TestBroker.module(),
  ],
  providers: [OrderRepository, PhoneOrders],
}).compile();
const broker = TestBroker.of(app);
await app.init();
broker.assumeListener(orderPlaced);

await app.get(OrderRepository).place({ id: 'outside', cents: 1 });
await app.get(Publisher).send('phone-orders', { id: 'inside', cents: 1 });
await broker.idle({ timeout: '30s' });
console.log(JSON.stringify(broker.published(orderPlaced).map(({ payload }) => payload.id)));

await app.close();
await source.destroy();
