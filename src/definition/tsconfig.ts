import { dirname } from "node:path";
import { createPathsMatcher, getTsconfig } from "get-tsconfig";
import { messageOf } from "../errors/errors.ts";

/** What a tsconfig.json says about the meaning of classes. */
export interface ClassOptions {
  readonly legacyDecorator: boolean;
  readonly decoratorMetadata: boolean;
  readonly useDefineForClassFields: boolean;
  /** Why the file could not be read. A production install may lack the package that it extends. */
  readonly unreadable?: string;
}

export interface Tsconfig {
  readonly path?: string;
  readonly classes: ClassOptions;
  /** The files that an import may mean by `paths` and `baseUrl`, if there are such. */
  readonly mapped?: ((specifier: string) => string[]) | undefined;
}

const STANDARD: ClassOptions = { legacyDecorator: false, decoratorMetadata: false, useDefineForClassFields: true };

/** The tsconfig.json nearest to a job's module. It holds for all that the module imports, as it does for tsc. */
export function tsconfigOf(module: string): Tsconfig {
  try {
    const found = getTsconfig(dirname(module));
    if (!found) return { classes: STANDARD };
    const options = found.config.compilerOptions ?? {};
    const classes = {
      legacyDecorator: options.experimentalDecorators ?? false,
      decoratorMetadata: options.emitDecoratorMetadata ?? false,
      // The library has filled this in for the targets from ES2022 on.
      useDefineForClassFields: options.useDefineForClassFields ?? options.target === undefined,
    };
    return { path: found.path, classes, mapped: createPathsMatcher(found) ?? undefined };
  } catch (error) {
    return { classes: { ...STANDARD, unreadable: messageOf(error) } };
  }
}
