import { Inject, Injectable } from '@nestjs/common';
import { type Database, Publisher } from 'nestjs-warren';
import { type Order, orderPlaced } from './contracts.js';
import { DATABASE, type Transaction } from './database.js';

@Injectable()
export class Orders {
  constructor(
    @Inject(DATABASE) private readonly database: Database<Transaction>,
    private readonly publisher: Publisher,
  ) {}

  async place(order: Order): Promise<void> {
    await this.database.transaction(async (transaction) => {
      await this.publisher.publish(orderPlaced, order, { transaction, messageId: order.id });
      await transaction.query('INSERT INTO orders VALUES ($1, $2)', [order.id, order.cents]);
    });
  }
}
