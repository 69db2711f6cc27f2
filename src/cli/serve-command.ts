import type { Command } from "./commander.ts";

export function addServeVerb(_program: Command): void {}
