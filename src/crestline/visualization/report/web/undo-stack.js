// Undo and redo. All changes of one gesture, such as a drag, form one step.

export class UndoStack {
  undoStates = [];
  redoStates = [];
  #isGestureRecorded = false;

  /** Start a new step at each gesture within `element`. */
  observeGestures(element) {
    const startGesture = () => {
      this.#isGestureRecorded = false;
    };
    for (const type of ["pointerdown", "keydown", "click", "change"]) {
      element.addEventListener(type, startGesture, { capture: true });
    }
  }

  /** Record the state that a change replaces. */
  recordState(state) {
    if (!this.#isGestureRecorded) this.undoStates.push(state);
    this.#isGestureRecorded = true;
    this.redoStates = [];
  }

  /** Return the state before `current`, or undefined if there is none. */
  undo(current) {
    if (this.undoStates.length > 0) this.redoStates.push(current);
    return this.undoStates.pop();
  }

  redo(current) {
    if (this.redoStates.length > 0) this.undoStates.push(current);
    return this.redoStates.pop();
  }
}
