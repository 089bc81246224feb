import { Transactional, TransactionHost } from '@nestjs-cls/transactional';
import type { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { Injectable } from '@nestjs/common';
import { Consumer, Publisher } from 'nestjs-warren';
import { Order, orderPlaced } from './model.js';

@Injectable()
export class OrderRepository {
  constructor(
    private readonly host: TransactionHost<TransactionalAdapterTypeOrm>,
    private readonly publisher: Publisher,
  ) {}

  @Transactional()
  async place(order: Order): Promise<void> {
    await this.host.tx.insert(Order, order);
    await this.publisher.publish(orderPlaced, order, { transaction: this.host.tx });
  }
}

@Injectable()
export class PhoneOrders {
  constructor(private readonly orders: OrderRepository) {}

  @Consumer('phone-orders', { transactional: true })
  async take(order: Order): Promise<void> {
    await this.orders.place(order);
  }
}
