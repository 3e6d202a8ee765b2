"""A character-level MLP (Bengio et al. 2003) learns the names of the elements, and invents more."""

import numpy as np

import microgradopt as mg
from microgradopt import nn

NAMES = """hydrogen helium lithium beryllium boron carbon nitrogen oxygen fluorine neon sodium
magnesium aluminium silicon phosphorus sulfur chlorine argon potassium calcium scandium titanium
vanadium chromium manganese iron cobalt nickel copper zinc gallium germanium arsenic selenium
bromine krypton rubidium strontium yttrium zirconium niobium molybdenum technetium ruthenium rhodium
palladium silver cadmium indium tin antimony tellurium iodine xenon caesium barium lanthanum cerium
praseodymium neodymium promethium samarium europium gadolinium terbium dysprosium holmium erbium
thulium ytterbium lutetium hafnium tantalum tungsten rhenium osmium iridium platinum gold mercury
thallium lead bismuth polonium astatine radon francium radium actinium thorium protactinium uranium
neptunium plutonium americium curium berkelium californium einsteinium fermium mendelevium"""
LETTERS = ".abcdefghijklmnopqrstuvwxyz"  # the dot pads the start of a name, and marks its end
CONTEXT = 3  # letters seen before each guess

# Each row is three letters as numbers, and its label is the letter that came next.
X, y = [], []
for name in NAMES.split():
    codes = [LETTERS.index(letter) for letter in "." * CONTEXT + name + "."]
    for k in range(CONTEXT, len(codes)):
        X.append(codes[k - CONTEXT : k])
        y.append(codes[k])

model = nn.Sequential(
    nn.Embedding(len(LETTERS), 8, seed=0),  # (rows, 3) → (rows, 3, 8)
    nn.Flatten(),
    nn.Linear(CONTEXT * 8, 64, bias=False, seed=1),
    nn.BatchNorm(64),
    nn.Tanh(),
    nn.Linear(64, len(LETTERS), seed=2),
)
history = mg.fit(model, X, y, lr=0.003, l2=1e-3, epochs=200, validation=0.15, patience=20)
print(f"held-out loss {min(history.val_loss):.2f}; a blind guess has {np.log(len(LETTERS)):.2f}")

rng = np.random.default_rng(0)
for _ in range(10):
    codes = [0] * CONTEXT
    while len(codes) == CONTEXT or codes[-1] != 0:
        logits = mg.predict(model, [codes[-CONTEXT:]])[0]
        codes.append(rng.choice(len(LETTERS), p=nn.softmax(logits / 0.7)))  # below 1 is more timid
    print("".join(LETTERS[code] for code in codes).strip("."))
