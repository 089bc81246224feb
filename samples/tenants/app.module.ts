import { Module } from '@nestjs/common';
import { ClsModule, ClsServiceManager } from 'nestjs-cls';
import { LoggerModule } from 'nestjs-pino';
import { WarrenModule } from 'nestjs-warren';
import { type Context, contextOfRequest, TenantMiddleware } from './context.js';
import { Fulfilment, OrdersController } from './orders.js';

const cls = ClsServiceManager.getClsService<Context>();

@Module({
  imports: [
    WarrenModule.forRoot({ middleware: [TenantMiddleware], propagate: ['tenant'] }),
    ClsModule.forRoot({
      global: true,
      middleware: { mount: true, setup: (_, { headers }) => void Object.assign(cls.get(), contextOfRequest(headers)) },
    }),
    LoggerModule.forRoot({
      pinoHttp: { mixin: () => ({ tenant: cls.get('tenant'), correlationId: cls.get('correlationId') }) },
    }),
  ],
  controllers: [OrdersController],
  providers: [Fulfilment],
})
export class AppModule {}
