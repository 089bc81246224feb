import { type DynamicModule, Module } from '@nestjs/common';
import { type Database, WarrenModule } from 'nestjs-warren';
import { DATABASE } from './database.js';
import { Ledger } from './ledger.js';
import { Orders } from './orders.js';

@Module({ providers: [Orders, Ledger] })
export class AppModule {
  static on(database: Database): DynamicModule {
    return {
      module: AppModule,
      imports: [WarrenModule.forRoot({ database })],
      providers: [{ provide: DATABASE, useValue: database }],
    };
  }
}
