// Commits one message, and is killed before anything else can run.
import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { Publisher } from 'nestjs-warren';
import { AppModule, pool } from './app.module.js';

const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
const transaction = await pool.connect();
await transaction.query('BEGIN');
await app.get(Publisher).send(process.env.OUT!, 'last words', { transaction });
await transaction.query('COMMIT');
process.kill(process.pid, 'SIGKILL');
