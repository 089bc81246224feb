import { message, topic } from 'nestjs-warren';

export interface Order {
  id: string;
  cents: number;
}

export const orderPlaced = message<Order>(topic('orders'), 'order.placed');
