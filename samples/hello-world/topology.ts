import { queue } from 'nestjs-warren';

// RabbitMQ's tutorials declare 'hello' with other settings, so this queue has another name.
export const hello = queue('greetings');
