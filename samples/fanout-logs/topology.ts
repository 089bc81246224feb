import { fanout } from 'nestjs-warren';

// RabbitMQ's tutorials declare 'logs' with other settings, so this exchange has another name.
export const logs = fanout('logs-to-all');
