import type { Command } from "./commander.ts";

export function addWorkerVerbs(_program: Command, _exitWith: (code: number) => void): void {}
