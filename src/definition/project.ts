import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

/** The nearest directory, from `start` upwards, that holds `name`. */
export function nearestHolding(name: string, start: string): string | undefined {
  for (let directory = resolve(start); ; directory = dirname(directory)) {
    if (existsSync(join(directory, name))) return directory;
    if (directory === dirname(directory)) return undefined;
  }
}

/** The directory of the package.json nearest to `start`, or `start` itself if there is none. */
export function projectDirectory(start: string): string {
  return nearestHolding("package.json", start) ?? resolve(start);
}
