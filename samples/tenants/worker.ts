// The same handlers without HTTP. The host finds the app's pino logger by itself.
import { runWorker } from 'nestjs-warren/worker';
import { AppModule } from './app.module.js';

await runWorker(AppModule);
