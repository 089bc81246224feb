// Serves POST /orders. Each log line that an order causes, in any handler, names its tenant and correlation id.
import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { Logger } from 'nestjs-pino';
import { AppModule } from './app.module.js';

const app = await NestFactory.create(AppModule, { bufferLogs: true });
app.useLogger(app.get(Logger));
app.enableShutdownHooks();
await app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1');
app.get(Logger).log(`Listening on ${await app.getUrl()}`, 'Tenants');
