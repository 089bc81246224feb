import { Body, Controller, HttpCode, Injectable, Logger, Post } from '@nestjs/common';
import { Bind, Consumer, type Delivery, Publish, Reply, RpcClient } from 'nestjs-warren';

interface Order {
  readonly product: string;
}

@Controller('orders')
export class OrdersController {
  @Post()
  @HttpCode(202)
  @Publish('tenants.orders', 'order.placed')
  async place(@Body() order: Order): Promise<Order> {
    return order;
  }
}

@Injectable()
export class Fulfilment {
  private readonly logger = new Logger(Fulfilment.name);

  constructor(private readonly rpc: RpcClient) {}

  @Consumer('tenants.billing', { retry: ['100ms'] })
  @Bind('tenants.orders', 'order.placed')
  @Publish('tenants.orders', 'order.billed')
  async bill(order: Order, { attempt }: Delivery): Promise<Order> {
    if (attempt === 1) throw new Error('The payment gateway is busy.');
    this.logger.log(`Billed ${order.product}`);
    return order;
  }

  @Consumer('tenants.shipping')
  @Bind('tenants.orders', 'order.billed')
  async ship(order: Order): Promise<void> {
    const warehouse = await this.rpc.request<string>('tenants.stock', order);
    this.logger.log(`Shipped ${order.product} from ${warehouse}`);
  }

  @Consumer('tenants.stock')
  @Reply()
  locate(order: Order): string {
    this.logger.log(`Located ${order.product}`);
    return 'Leipzig';
  }
}
