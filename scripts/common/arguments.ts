import { parseArgs, type ParseArgsConfig } from 'node:util';
import { exitWith } from '../broker/exit.js';

/** Reads the command line, or ends the command with the mistake and the usage. */
export function readArguments<T extends ParseArgsConfig>(usage: string, config: T): ReturnType<typeof parseArgs<T>> {
  if (process.argv.includes('--help')) {
    console.log(usage);
    process.exit(0);
  }
  try {
    return parseArgs(config);
  } catch (error) {
    return exitWith(new Error(`${(error as Error).message}\n\n${usage}`));
  }
}

/** The value of a numeric option. Anything else ends the command. */
export function wholeNumber(option: string, text: string, min: number, max: number): number {
  const value = /^\s*\d[\d_,]*\s*$/.test(text) ? Number(text.replace(/[_,]/g, '')) : NaN;
  if (value >= min && value <= max) return value;
  return exitWith(new Error(`--${option} must be a whole number from ${min} to ${max}.`));
}
