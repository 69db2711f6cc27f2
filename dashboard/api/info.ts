import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Info } from "./types.ts";

export const InfoContext = createContext<Info | undefined>(undefined);

/** Undefined until the server has said. */
export function useIsReadOnly(): boolean | undefined {
  return useContext(InfoContext)?.readOnly;
}
