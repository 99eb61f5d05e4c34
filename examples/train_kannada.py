"""Train a CNN on Kannada-MNIST and write a Kaggle submission.

Without --data it looks in ./data, ../input/Kannada-MNIST and /kaggle/input/Kannada-MNIST,
and if it finds nothing it trains on generated digits. The networks are in scratchnet/recipes.py.
"""

import scratchnet as sn


def main() -> None:
    settings = sn.cli.parse_settings(__doc__)
    data = sn.experiments.kannada_data(settings)  # data.train.images is (N, 28, 28, 1), as stored

    with sn.experiments.Experiment(settings, data) as experiment:
        model = experiment.train()  # an sn.Model that takes raw pixels; every epoch is checkpointed
        experiment.write_model(model)
        experiment.write_submission(model)
        experiment.write_report(model)  # prints the validation and Dig-MNIST accuracy


if __name__ == "__main__":
    with sn.cli.plain_errors():
        main()
