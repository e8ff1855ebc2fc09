from hardcase.naive_bayes import NaiveBayes

INSTANCES = [NaiveBayes()]
EXEMPTIONS = {
    "NaiveBayes": {
        "test_sparse_data_gives_the_same_result_and_is_left_alone": '"auto" reads sparse data as counts, by design',
    }
}
