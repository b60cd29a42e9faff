/** Things to undo, last first. Node 20 has no `AsyncDisposableStack`. */
export class Cleanups {
  private readonly steps: (() => unknown)[] = [];

  defer(step: () => unknown): void {
    this.steps.push(step);
  }

  adopt<Value>(value: Value, step: (value: Value) => unknown): Value {
    this.defer(() => step(value));
    return value;
  }

  /** Runs every step, and then throws the first error, if there was one. */
  async run(): Promise<void> {
    const errors: unknown[] = [];
    for (const step of this.steps.splice(0).reverse()) {
      try {
        await step();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}
