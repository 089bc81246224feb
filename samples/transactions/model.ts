import { message, topic } from 'nestjs-warren';
import { Column, Entity, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';

@Entity('orders')
export class Order {
  @PrimaryColumn('text') id!: string;
  @Column('integer') cents!: number;
}

@Entity('payments')
export class Payment {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text') orderId!: string;
  @Column('text') receipt!: string;
}

export const orderPlaced = message<Order>(topic('checkout'), 'order.placed');
export const orderPaid = message<Payment>(topic('checkout'), 'order.paid');
