import { connect } from 'amqplib';
import { brokerUrl } from './broker-url.js';

/** A RabbitMQ release. */
export interface Version {
  readonly major: number;
  readonly minor: number;
  /** Whether it is that release or a later one. */
  atLeast(major: number, minor: number): boolean;
}

/** Reads a version such as `4.2.5`. */
export function parseVersion(text: string): Version {
  const [major = 0, minor = 0] = text.split('.').map(Number);
  return { major, minor, atLeast: (a, b) => major > a || (major === a && minor >= b) };
}

/** The version of the broker that the run shares. */
export async function brokerVersion(): Promise<Version> {
  const model = await connect(brokerUrl());
  await model.close();
  return parseVersion(model.connection.serverProperties.version);
}
