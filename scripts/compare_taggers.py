"""Train the tagger presets and one variant on half of a file's jets, and evaluate them on the other half.

python scripts/compare_taggers.py JETS
"""

import sys
from dataclasses import replace

import abcnet_tf

residual = abcnet_tf.PRESETS["residual"]
VARIANTS = {
    **abcnet_tf.PRESETS,
    "residual, with AdamW": replace(residual, schedule=replace(residual.schedule, muon=False)),
}

training, test = abcnet_tf.load(sys.argv[1]).split(0.5)
for name, preset in VARIANTS.items():
    metrics = abcnet_tf.evaluate(abcnet_tf.train(training, preset=preset, epochs=3, verbose=False), test).metrics
    for label, row in {name: metrics, **(metrics["baselines"] if preset is residual else {})}.items():
        auc = f"{row['auc']:.4f} ± {row['auc_error']:.4f}"
        print(f"{label:21} AUC {auc}  1/εB {row['rejection_at_50']:.1f} ± {row['rejection_at_50_error']:.1f}")
