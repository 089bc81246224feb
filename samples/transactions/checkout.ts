import { Injectable } from '@nestjs/common';
import { Bind, Consumer, Publish, Publisher, Reply, Tx } from 'nestjs-warren';
import { DataSource, EntityManager } from 'typeorm';
import { Order, orderPaid, orderPlaced, Payment } from './model.js';

/** Stands for a payment provider's API, which charges once for each key. */
@Injectable()
export class Gateway {
  readonly charges = new Map<string, number>();

  async charge(cents: number, { idempotencyKey }: { idempotencyKey: string }): Promise<string> {
    this.charges.set(idempotencyKey, cents);
    return `receipt for ${idempotencyKey}`;
  }
}

@Injectable()
export class Checkout {
  constructor(
    private readonly source: DataSource,
    private readonly publisher: Publisher,
    private readonly gateway: Gateway,
  ) {}

  async place(order: Order): Promise<void> {
    await this.source.transaction(async (transaction) => {
      await transaction.insert(Order, order);
      await this.publisher.publish(orderPlaced, order, { transaction });
    });
  }

  @Consumer('payments', { transactional: true, idempotencyKey: (order: Order) => order.id })
  @Bind(orderPlaced)
  @Publish(orderPaid)
  async pay(order: Order, @Tx() tx: EntityManager): Promise<Payment> {
    // This call can repeat, so the provider gets a key that is the same each time.
    const receipt = await this.gateway.charge(order.cents, { idempotencyKey: `charge-${order.id}` });
    return tx.save(tx.create(Payment, { orderId: order.id, receipt }));
  }

  @Consumer('imports', { transactional: true, batch: { size: 100, wait: '200ms' } })
  async import(orders: Order[], @Tx() tx: EntityManager): Promise<void> {
    await tx.insert(Order, orders);
  }

  @Consumer('vouchers', { transactional: true, idempotencyKey: (orderId: string) => orderId })
  @Reply()
  async redeem(orderId: string, @Tx() tx: EntityManager): Promise<number> {
    const payment = await tx.save(tx.create(Payment, { orderId, receipt: 'voucher' }));
    return payment.id;
  }
}
