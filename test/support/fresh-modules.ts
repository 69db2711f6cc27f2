import { vi } from "vitest";

// Where files share a process, each still gets its own copy of src/, whose modules remember such things as secrets.
vi.resetModules();
