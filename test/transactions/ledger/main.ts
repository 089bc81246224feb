import { runWorker } from 'nestjs-warren/worker';
import { AppModule } from './app.module.js';

await runWorker(AppModule, JSON.parse(process.argv[2] ?? '{}'));
