import { Injectable } from '@nestjs/common';
import { Bind, Consumer, Tx } from 'nestjs-warren';
import { type Order, orderPlaced } from './contracts.js';
import type { Transaction } from './database.js';

@Injectable()
export class Ledger {
  @Consumer('bookings', { transactional: true })
  @Bind(orderPlaced)
  async book(order: Order, @Tx() tx: Transaction): Promise<void> {
    await tx.query('INSERT INTO bookings VALUES ($1, $2)', [order.id, order.cents]);
  }
}
